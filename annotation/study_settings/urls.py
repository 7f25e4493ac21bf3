from django.urls import include, path

from annotation.study_settings import views

_SETTINGS = [
    path("", views.edit_settings, name="settings"),
    path("state/", views.set_state, name="set-state"),
    path("instructions/", views.edit_instructions, name="edit-instructions"),
    path("scale/", views.set_scale, name="set-scale"),
    path("consent/", views.edit_consent, name="edit-consent"),
    path("history/", views.show_history, name="history"),
]
urlpatterns = [
    path("studies/<slug:slug>/settings/", include(_SETTINGS)),
    path("new/", views.add_study, name="new-study"),
]
