from django.urls import path

from annotation.exporters import views

urlpatterns = [
    path("export/", views.show_exports, name="export"),
    path("export/<slug:kind>/", views.download_export, name="download"),
]
