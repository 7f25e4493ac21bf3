"""The root of all routes."""

from django.urls import include, path

_STUDY = [
    path("", include("annotation.judging.urls")),
    path("", include("annotation.overview.urls")),
    path("", include("annotation.payments.urls")),
    path("", include("annotation.importers.urls")),
    path("", include("annotation.pages.urls")),
    path("", include("annotation.search.urls")),
    path("", include("annotation.interchange.urls")),
    path("", include("annotation.gold.urls")),
    path("", include("annotation.exporters.urls")),
    path("", include("annotation.label_sets.urls")),
    path("", include("annotation.llm.urls")),
    path("", include("analysis.systems.urls")),
    path("", include("ranking.urls")),
    path("", include("analysis.urls")),
    path("", include("analysis.quality.urls")),
    path("", include("analysis.examples.urls")),
]

handler500 = "qrelab.server.middleware.handle_server_error"

urlpatterns = [
    # The HIT's routes are the busiest, so they are tried first.
    path("studies/<slug:slug>/", include(_STUDY)),
    path("", include("annotation.accounts.urls")),
    path("", include("annotation.members.urls")),
    path("", include("annotation.study_settings.urls")),
    path("", include("annotation.lifecycle.urls")),
    path("", include("qrelab.server.urls")),
    path("", include("qrelab.api.urls")),
]
