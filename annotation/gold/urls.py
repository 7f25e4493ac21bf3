from django.urls import path

from annotation.gold import views

urlpatterns = [
    path("quality/checks/", views.list_questions, name="checks"),
    path("quality/checks/import/", views.upload_questions, name="import-checks"),
    path("quality/checks/<int:pair_id>/", views.edit_question, name="check"),
    path("quality/checks/<int:pair_id>/remove/", views.delete_question, name="remove-check"),
]
