"""Forms that select a Bloom retriever and a query."""

from django import forms

from ranking.models import BloomModel


class BloomModelForm(forms.Form):
    model = forms.ModelChoiceField(BloomModel.objects.order_by("-pk"), empty_label=None)


class ExpertiseSearchForm(BloomModelForm):
    query = forms.CharField(max_length=1000, widget=forms.SearchInput)
    field_order = ["query", "model"]
