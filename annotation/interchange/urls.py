from django.urls import path

from annotation.interchange import views

urlpatterns = [
    path("data/quepid/", views.upload_quepid_file, name="add-quepid"),
    path("data/workbench/", views.upload_workbench_file, name="add-workbench"),
    path("export/tools/", views.show_tool_exports, name="export-tools"),
]
