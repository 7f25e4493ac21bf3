from django.urls import path

from ranking.interventions import views

urlpatterns = [
    path("rankers/interventions/", views.list_reports, name="interventions"),
    path("rankers/interventions/<int:report_id>/", views.show_report, name="intervention"),
    path(
        "rankers/interventions/<int:report_id>/files/<path:path>",
        views.download_file,
        name="intervention-file",
    ),
    path("rankers/interventions/<int:report_id>/remove/", views.delete_report, name="remove-intervention"),
]
