from django.urls import path

from annotation.payments import views

urlpatterns = [
    path("people/payment/", views.show_payments, name="payment"),
    path("people/payment/sheet.csv", views.download_payment_sheet, name="payment-sheet"),
    path("people/payment/paid/", views.record_payment, name="record-payment"),
    path("people/payment/undo/", views.undo_payment, name="undo-payment"),
]
