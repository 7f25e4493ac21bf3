from django.urls import path

from annotation.importers import views

urlpatterns = [
    path("data/", views.show_data, name="data"),
    path("data/pairs/", views.upload_pairs, name="add-pairs"),
    path("data/labels/", views.upload_labels, name="add-labels"),
    path("data/collection/", views.upload_collection, name="add-collection"),
    path("data/runs/", views.upload_runs, name="add-runs"),
    path("data/imports/<int:job_id>/", views.show_import, name="import"),
    path("data/imports/<int:job_id>/confirm/", views.confirm_import, name="confirm-import"),
]
