from django.urls import include, path

from annotation.lifecycle import views

_STUDY_PATTERNS = [
    path("data/edit/imports/", views.show_imports, name="imports"),
    path("data/edit/runs/", views.show_runs, name="edit-runs"),
    path("data/edit/queries/", views.show_queries, name="edit-queries"),
    path("data/edit/queries/<int:query_id>/", views.edit_query, name="edit-query"),
    path("data/edit/deleted/", views.show_exports, name="deletion-exports"),
    path("data/remove/<slug:kind>/<int:target_id>/", views.confirm_removal, name="confirm-removal"),
    path("data/changes/<int:job_id>/", views.show_job, name="lifecycle-job"),
    path("settings/manage/", views.manage_study, name="manage-study"),
]

urlpatterns = [
    path("studies/<slug:slug>/", include(_STUDY_PATTERNS)),
    path("deleted/", views.show_deleted_studies, name="deleted-studies"),
    path("deleted/<int:export_id>/", views.download_export, name="download-deletion-export"),
    path("deleted/<int:export_id>/discard/", views.discard_export, name="discard-deletion-export"),
]
