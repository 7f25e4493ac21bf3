from django.urls import path

from ranking.probing import views

urlpatterns = [
    path("rankers/probes/", views.list_probe_results, name="probes"),
    path("rankers/probes/<int:probing_id>/", views.show_probe_result, name="probing"),
    path("rankers/probes/<int:probing_id>/files/<path:path>", views.download_probe_file, name="probing-file"),
    path("rankers/probes/<int:probing_id>/remove/", views.delete_probe_result, name="remove-probing"),
]
