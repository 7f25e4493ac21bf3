from django.urls import path

from ranking.study import views

_EXPERIMENT = "rankers/experiments/<int:experiment_id>/"

urlpatterns = [
    path("rankers/", views.list_rankings, name="rankers"),
    path("rankers/trained/", views.list_trainings, name="trained-rankers"),
    path("rankers/trained/<int:training_id>/", views.show_training, name="trained-ranker"),
    path("rankers/trained/<int:training_id>/download/", views.download_ranker, name="download-ranker"),
    path(_EXPERIMENT, views.show_experiment, name="experiment-result"),
    path(f"{_EXPERIMENT}remove/", views.remove_experiment, name="remove-experiment"),
    path(f"{_EXPERIMENT}files/<path:path>", views.download_experiment_file, name="experiment-file"),
]
