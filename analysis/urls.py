from django.urls import path

from analysis import views

urlpatterns = [
    path("results/", views.show_summary, name="results"),
    path("results/update/", views.update_report, name="update-report"),
    path("results/settings/", views.edit_settings, name="report-settings"),
    path("results/files/<path:path>", views.download_file, name="report-file"),
    path("results/<slug:key>/", views.show_question, name="results-question"),
]
