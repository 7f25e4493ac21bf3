from django.urls import path

from annotation.judging import cards, layouts, steps, views

urlpatterns = [
    path("judge/<int:pk>/lock/", views.submit_step, {"step": steps.lock_label}, name="lock"),
    path("judge/<int:pk>/finish/", views.submit_step, {"step": steps.finish_hit}, name="finish"),
    path("judge/<int:pk>/skip/", views.submit_step, {"step": steps.skip_hit}, name="skip"),
    path("judge/<int:pk>/correct/", views.submit_step, {"step": steps.correct_hit}, name="correct"),
    path("judge/<int:pk>/renew/", views.renew_hit, name="renew"),
    path("judge/<int:pk>/live/", views.open_live_page, name="live"),
    path("judge/<int:pk>/feedback/", views.show_feedback, name="feedback"),
    path("judge/<int:pk>/page/", layouts.serve_hit_layout, name="frame"),
    path("judge/<int:pk>/page/<slug:digest>", layouts.serve_hit_layout, name="frame-asset"),
    path("pairs/<int:pk>/page/", layouts.serve_pair_layout, name="pair-frame"),
    path("pairs/<int:pk>/page/<slug:digest>", layouts.serve_pair_layout, name="pair-frame-asset"),
    path("judge/last/", views.edit_last_answer, name="last"),
    path("judge/", views.show_hit, name="judge"),
    path("pictures/<slug:digest>/", cards.serve_picture, name="picture"),
    path("instructions/", views.show_instructions, name="instructions"),
    path("preview/", views.preview_hit, name="preview"),
]
