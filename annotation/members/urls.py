from django.urls import include, path

from annotation.members import account_recovery, consent, invitations, prolific, views

_ADMIN_PATTERNS = [
    path("", views.list_members, name="people"),
    path("<int:member_id>/", views.show_member, name="person"),
    path("links/", views.manage_invitations, name="invitations"),
    path("prolific/", views.edit_prolific_settings, name="prolific-settings"),
]
urlpatterns = [
    path("join/<slug:token>/", invitations.join_study, name="join"),
    path("rejoin/<str:token>/", account_recovery.recover_account, name="way-back"),
    path("prolific/<slug:token>/", prolific.handle_arrival, name="prolific"),
    path("prolific/<slug:token>/events/", prolific.handle_webhook, name="prolific-webhook"),
    path("studies/<slug:slug>/consent/", consent.request_consent, name="consent"),
    path("studies/<slug:slug>/people/", include(_ADMIN_PATTERNS)),
]
