"""The forms that set a username and a password."""

from typing import Any

from django import forms
from django.contrib.auth import authenticate
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.contrib.auth.models import User
from django.http import HttpRequest

_PASSWORD_HELP = "At least 10 characters, and not a common one."


class NewAccountForm(UserCreationForm):  # type: ignore[type-arg]
    """Creates an account or, with a guest as `instance`, sets the guest's username and password."""

    def __init__(self, data: Any = None, *, instance: User | None = None) -> None:
        super().__init__(data, instance=instance, initial={"username": ""})
        self.fields["username"].help_text = "Letters, digits and @ . + - _"
        self.fields["username"].widget.attrs.pop("autofocus")
        self.fields["password1"].help_text = _PASSWORD_HELP
        self.fields["password2"].label = "Password again"
        self.fields["password2"].help_text = ""


class PasswordForm(SetPasswordForm):  # type: ignore[type-arg]
    old_password = forms.CharField(
        label="Current password",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )
    field_order = ["old_password"]

    def __init__(self, request: HttpRequest, user: User, *, require_old: bool) -> None:
        super().__init__(user, request.POST or None)
        self.request = request
        self.fields["new_password1"].help_text = _PASSWORD_HELP
        self.fields["new_password2"].label = "New password again"
        self.fields["new_password2"].help_text = ""
        if not require_old:
            del self.fields["old_password"]

    def clean_old_password(self) -> None:
        # Use `authenticate`, so that failures here also count towards the lockout.
        password = self.cleaned_data["old_password"]
        if authenticate(self.request, username=self.user.get_username(), password=password) is None:
            raise forms.ValidationError("That is not your current password.")
