from django.contrib.auth.views import LogoutView
from django.urls import path

from annotation.accounts import views

urlpatterns = [
    path("", views.show_home, name="home"),
    path("sign-in/", views.SignInView.as_view(), name="sign-in"),
    path("sign-in/<int:user_id>/<slug:token>/", views.sign_in_by_one_time_link, name="one-time-sign-in"),
    path("back/<int:user_id>/<slug:token>/", views.sign_in_by_personal_link, name="personal-sign-in"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("setup/<slug:token>/", views.create_first_admin, name="first-admin"),
    path("account/", views.edit_account, name="account"),
    path("account/link/", views.replace_personal_link, name="replace-personal-link"),
]
