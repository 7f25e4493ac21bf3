"""Views for managing a study's gold questions."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from annotation.formats.errors import format_count
from annotation.gold import questions
from annotation.gold.forms import GoldImportForm, GoldPickForm, GoldQuestionForm
from annotation.importers.views import handle_upload
from annotation.judging import cards
from annotation.label_sets.loading import list_pair_labels
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from jobs.errors import InputError

_PAGE_SIZE = 50


@require_role(Role.ADMIN)
def list_questions(request: HttpRequest, member: Member) -> HttpResponse:
    """List the gold questions; on POST, pick new ones from unanimous pairs."""
    study = member.study
    form = GoldPickForm(request.POST or None)
    if form.is_valid():
        try:
            created = questions.pick_questions(study, **form.cleaned_data)
        except InputError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, f"Created {format_count(len(created), 'question')}. Review before use.")
            return redirect("checks", study.slug)
    page = Paginator(questions.select_questions(study), _PAGE_SIZE).get_page(request.GET.get("page"))
    return render_study_page(
        request,
        member,
        "gold/list.html",
        form=form,
        page=page,
        rows=questions.describe_questions(study, page),
        counts=dict(study.checks.values_list("kind").annotate(n=Count("pk"))),
    )


@require_role(Role.ADMIN)
def edit_question(request: HttpRequest, member: Member, pair_id: int) -> HttpResponse:
    """Show and save the form for a pair's gold question."""
    study = member.study
    pair = get_object_or_404(study.pairs.select_related("query", "document"), pk=pair_id)
    stored = study.checks.filter(pair=pair).first()
    initial = model_to_dict(stored) if stored else {"utsb_accepted": questions.suggest_grades(pair)}
    form = GoldQuestionForm(request.POST or None, study, initial)
    if form.is_valid():
        try:
            questions.save_question(pair, **form.cleaned_data)
        except InputError as error:
            form.add_error(None, f"Not saved: {error}")
        else:
            messages.success(request, "The gold question is saved.")
            return redirect("checks", study.slug)
    result = cards.build_pair_card_context(study, pair)
    labels = list_pair_labels(pair)
    return render_study_page(
        request,
        member,
        "gold/question.html",
        pair=pair,
        result=result,
        form=form,
        stored=stored,
        set_labels=labels,
    )


@require_role(Role.ADMIN)
@require_POST
def delete_question(request: HttpRequest, member: Member, pair_id: int) -> HttpResponse:
    """Remove a pair's gold question."""
    questions.remove_question(member.study, get_object_or_404(member.study.pairs, pk=pair_id).pk)
    messages.success(request, "The gold question is removed. Its answers are kept, but no longer scored.")
    return redirect("checks", member.study.slug)


@require_role(Role.ADMIN)
def upload_questions(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the form for a table of gold questions, and queue its import."""
    intro = "Pairs with known answers. Those new to the study only test assessors, and enter no result."
    importer, heading = "annotation.gold.importing.import_gold_questions", "Import gold questions"
    return handle_upload(request, member, GoldImportForm, importer, heading=heading, intro=intro)
