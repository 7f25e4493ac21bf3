from decimal import Decimal
from typing import Any

from django.contrib import messages
from django.core import signing
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from annotation.formats.writers import stream_csv
from annotation.models import Member, Role
from annotation.payments import sheet
from annotation.payments.forms import RatesForm, UndoPaymentForm
from annotation.permissions import render_study_page, require_role

_SALT = "annotation.recruiting.admin_views"  # forms that are open in a browser depend on it


@require_role(Role.ADMIN)
def show_payments(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the payment sheet, and on POST save the pay rates."""
    form = RatesForm(request.POST or None, instance=sheet.get_rates(member.study))
    if form.is_valid():
        form.save()
        return redirect(request.path)
    rows = sheet.build_payment_sheet(member.study)
    context: dict[str, Any] = {
        "minutes": sum(row.minutes for row in rows),
        "due": sum((row.due for row in rows), Decimal("0.00")),
        "recorded_payments": sheet.list_recorded_payments(member.study),
        "bonuses": sheet.format_bulk_bonuses(rows),
        "shown": signing.dumps([(row.member.pk, str(row.bonus)) for row in rows if row.due], salt=_SALT),
    }
    return render_study_page(request, member, "payments/sheet.html", form=form, rows=rows, **context)


@require_role(Role.ADMIN)
def download_payment_sheet(request: HttpRequest, member: Member) -> HttpResponse:
    """Return the payment sheet as CSV."""
    chunks = stream_csv(sheet.COLUMNS, map(sheet.format_row, sheet.build_payment_sheet(member.study)))
    disposition = f'attachment; filename="{member.study.slug}-payment.csv"'
    headers = {"Content-Disposition": disposition, "Cache-Control": "no-store"}
    return HttpResponse(chunks, content_type="text/csv; charset=utf-8", headers=headers)


@require_role(Role.ADMIN)
@require_POST
def record_payment(request: HttpRequest, member: Member) -> HttpResponse:
    """Record as paid the bonuses that the page showed, so that later earnings stay due."""
    try:
        shown = signing.loads(request.POST.get("shown", ""), salt=_SALT)
    except signing.BadSignature:
        return HttpResponseBadRequest()
    total = sheet.record_payments(member.study, {pk: Decimal(bonus) for pk, bonus in shown})
    messages.success(request, f"Recorded {total:.2f} as paid.")
    return redirect("payment", member.study.slug)


@require_role(Role.ADMIN)
@require_POST
def undo_payment(request: HttpRequest, member: Member) -> HttpResponse:
    """Delete the payments that were recorded at the posted time `paid_at`."""
    form = UndoPaymentForm(request.POST)
    if not form.is_valid():
        return HttpResponseBadRequest()
    if total := sheet.undo_payments(member.study, form.cleaned_data["paid_at"]):
        messages.success(request, f"{total:.2f} is no longer recorded as paid.")
    else:
        messages.info(request, "That payment had already been undone.")
    return redirect("payment", member.study.slug)
