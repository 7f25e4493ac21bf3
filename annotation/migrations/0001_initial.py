import uuid
from decimal import Decimal

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import annotation.models.content
import annotation.models.people
import annotation.models.recruiting
import annotation.wording


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Batch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.TextField()),
                ("published", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="Document",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("url", models.TextField(blank=True)),
                ("digest", models.CharField(blank=True, max_length=32)),
                ("fetch_error", models.TextField(blank=True)),
                ("body", models.TextField(blank=True)),
                ("snapshot", models.TextField(blank=True)),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.batch"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "Assessor"), (2, "Researcher"), (3, "Admin")], default=1
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                (
                    "pseudonym",
                    models.CharField(default=annotation.models.people.new_pseudonym, max_length=60),
                ),
                ("joined_at", models.DateTimeField(auto_now_add=True)),
                ("simulated", models.BooleanField(default=False)),
                ("excluded", models.BooleanField(default=False)),
                ("erased", models.BooleanField(default=False)),
                ("consent_version", models.PositiveIntegerField(null=True)),
                ("qualified", models.BooleanField(null=True)),
                ("retaken_ms", models.PositiveIntegerField(null=True)),
                ("allowance", models.PositiveIntegerField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Payment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=2, max_digits=14)),
                ("paid_at", models.DateTimeField(auto_now_add=True)),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="payments",
                        to="annotation.member",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(max_length=60, unique=True)),
                ("title", models.CharField(max_length=200)),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("paused", "Paused"), ("closed", "Closed")],
                        default="open",
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("revision", models.PositiveBigIntegerField(default=0)),
                ("grades", models.JSONField(default=annotation.wording.default_grades)),
                ("reference_grades", models.PositiveSmallIntegerField(blank=True, null=True)),
                (
                    "instructions",
                    models.TextField(
                        default="You will see what someone searched for, and one result. Picture that person, and say how well the result would serve them.\n\n1. **Grade the result** from its address, title and snippet alone, as you would when choosing what to click. Once you confirm this grade, it cannot change.\n2. **Read the page, and grade again.** Changing your mind is no mistake: it is what we want to learn about.\n3. **Say what the page did.** If your grade moved, *Revised* fills itself in. If it stayed, choose *Confirmed* when you needed the page to be sure, or *Not needed* when you were sure already.\n4. **Show why.** After *Revised* or *Confirmed*, highlight the few passages that decided it. If nothing can be highlighted, such as when something is missing from the page, give a reason.\n\nGrade how useful the result is, not whether you agree with it or how it looks. A page can repeat every word of the query and still be no help.\n\nIf you cannot understand the query, or the page is broken or in a language that you do not read, skip it. Please do not guess.\n"
                    ),
                ),
                ("instructions_version", models.PositiveIntegerField(default=1)),
                (
                    "consent",
                    models.TextField(
                        blank=True,
                        default="This study collects judgments of search results for research.\n\n- We store your grades, highlights and notes, and how long each step took.\n- They may be published under a pseudonym. The people who run the study can see the name that you joined with.\n- The pages come from elsewhere, and you may skip any that you would rather not read.\n- You may stop at any time, and may ask the people who run the study to erase your data.\n",
                    ),
                ),
                ("consent_version", models.PositiveIntegerField(default=1)),
                ("overlap", models.PositiveSmallIntegerField(default=3)),
                ("overlap_share", models.FloatField(default=1.0)),
                ("assessor_cap", models.PositiveIntegerField(blank=True, null=True)),
                ("query_cap", models.PositiveIntegerField(blank=True, null=True)),
                ("lease_minutes", models.PositiveIntegerField(default=15)),
                ("allow_seen", models.BooleanField(default=False)),
                ("gold_share", models.FloatField(default=0.1)),
                ("pass_mark", models.FloatField(default=0.7)),
                ("join_limit", models.PositiveIntegerField(default=100)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("overlap__gte", 1)), name="study_has_overlap"),
                    models.CheckConstraint(
                        condition=models.Q(
                            ("gold_share__range", (0, 1)),
                            ("overlap_share__range", (0, 1)),
                            ("pass_mark__range", (0, 1)),
                        ),
                        name="study_shares_are_fractions",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                (
                    "view",
                    models.CharField(blank=True, choices=[("uts", "UTS"), ("utsb", "UTSB")], max_length=4),
                ),
                ("model", models.TextField(blank=True)),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("details", models.JSONField(default=dict)),
                ("claimed", models.PositiveBigIntegerField(default=0)),
                ("published", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rates",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "reward",
                    models.DecimalField(
                        decimal_places=2,
                        default=Decimal("0"),
                        max_digits=7,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "hourly",
                    models.DecimalField(
                        decimal_places=2,
                        default=Decimal("0"),
                        max_digits=7,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "per_hit",
                    models.DecimalField(
                        decimal_places=3,
                        default=Decimal("0"),
                        max_digits=8,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.study"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Query",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("text", models.TextField()),
                ("description", models.TextField(blank=True)),
                ("navigational", models.FloatField(null=True)),
                ("question", models.FloatField(null=True)),
                ("popularity", models.FloatField(null=True)),
                ("performance", models.FloatField(null=True)),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.batch"
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="queries",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Prolific",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "token",
                    models.CharField(
                        default=annotation.models.recruiting.new_token, max_length=32, unique=True
                    ),
                ),
                ("accepting", models.BooleanField(default=True)),
                ("batch", models.PositiveIntegerField(default=20)),
                ("completed_code", models.CharField(max_length=100)),
                ("no_consent_code", models.CharField(blank=True, max_length=100)),
                ("screened_out_code", models.CharField(blank=True, max_length=100)),
                ("no_work_code", models.CharField(blank=True, max_length=100)),
                ("signed", models.BooleanField(default=False)),
                ("webhook_secret", models.CharField(blank=True, max_length=500)),
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="prolific",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PastText",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("instructions", "Instructions"), ("consent", "Consent")], max_length=15
                    ),
                ),
                ("version", models.PositiveIntegerField()),
                ("text", models.TextField(blank=True)),
                ("grades", models.JSONField(default=list)),
                ("replaced_at", models.DateTimeField(auto_now_add=True)),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="past_texts",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Pair",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("rank", models.PositiveIntegerField(null=True)),
                ("check_only", models.BooleanField(default=False)),
                ("draw", models.FloatField(default=annotation.models.content.draw)),
                ("skips", models.PositiveSmallIntegerField(default=0)),
                ("open_slots", models.PositiveSmallIntegerField(default=0)),
                ("snippet_made", models.BooleanField(default=False)),
                ("title", models.TextField(blank=True)),
                ("snippet", models.TextField(blank=True)),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.batch"
                    ),
                ),
                (
                    "document",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pairs",
                        to="annotation.document",
                    ),
                ),
                (
                    "query",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pairs",
                        to="annotation.query",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pairs",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="member",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="members", to="annotation.study"
            ),
        ),
        migrations.CreateModel(
            name="Judgment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("study", "Study"),
                            ("practice", "Practice"),
                            ("qualification", "Qualification"),
                            ("gold", "Gold"),
                        ],
                        default="study",
                        max_length=15,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("leased", "Leased"),
                            ("locked", "Locked"),
                            ("finished", "Finished"),
                            ("skipped", "Skipped"),
                        ],
                        default="leased",
                        max_length=10,
                    ),
                ),
                ("holds_slot", models.BooleanField(default=False)),
                ("lease_until", models.DateTimeField(null=True)),
                ("uts_label", models.PositiveSmallIntegerField(null=True)),
                ("utsb_label", models.PositiveSmallIntegerField(null=True)),
                (
                    "benefit",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("revised", "Revised"),
                            ("confirmed", "Confirmed"),
                            ("not_needed", "Not needed"),
                        ],
                        max_length=10,
                    ),
                ),
                ("highlights", models.JSONField(null=True)),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("missing_term", "Missing term"),
                            ("video", "Video or image"),
                            ("other", "Other"),
                        ],
                        max_length=15,
                    ),
                ),
                (
                    "skip_cause",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("unclear_query", "I don't understand the query"),
                            ("broken_page", "The result or page is broken"),
                            ("language", "I can't read the language"),
                            ("offensive", "I would rather not read it"),
                            ("other", "Something else"),
                        ],
                        max_length=15,
                    ),
                ),
                ("note", models.TextField(blank=True)),
                ("late", models.BooleanField(default=False)),
                ("seen_before", models.BooleanField(default=False)),
                ("corrected", models.BooleanField(default=False)),
                ("opened_live", models.BooleanField(default=False)),
                ("position", models.PositiveIntegerField(null=True)),
                ("instructions_version", models.PositiveIntegerField(null=True)),
                ("consent_version", models.PositiveIntegerField(null=True)),
                ("uts_ms", models.PositiveIntegerField(null=True)),
                ("utsb_ms", models.PositiveIntegerField(null=True)),
                ("benefit_ms", models.PositiveIntegerField(null=True)),
                ("evidence_ms", models.PositiveIntegerField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("locked_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "batch",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="annotation.batch",
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="judgments",
                        to="annotation.member",
                    ),
                ),
                (
                    "pair",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="judgments",
                        to="annotation.pair",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="judgments",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "token",
                    models.CharField(
                        default=annotation.models.recruiting.new_token, max_length=32, unique=True
                    ),
                ),
                (
                    "role",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "Assessor"), (2, "Researcher"), (3, "Admin")], default=1
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=100)),
                ("joined", models.PositiveIntegerField(default=0)),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="invitations",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="document",
            name="study",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="documents",
                to="annotation.study",
            ),
        ),
        migrations.CreateModel(
            name="Check",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("study", "Study"),
                            ("practice", "Practice"),
                            ("qualification", "Qualification"),
                            ("gold", "Gold"),
                        ],
                        default="gold",
                        max_length=15,
                    ),
                ),
                ("uts_accepted", models.JSONField(blank=True, default=list)),
                ("utsb_accepted", models.JSONField(default=list)),
                ("feedback", models.TextField(blank=True)),
                (
                    "pair",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="quality_check",
                        to="annotation.pair",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="checks",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="batch",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="batches", to="annotation.study"
            ),
        ),
        migrations.CreateModel(
            name="Arrival",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address", models.CharField(max_length=64)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="arrivals",
                        to="annotation.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("participant", models.CharField(max_length=64)),
                ("session", models.CharField(max_length=64)),
                ("listing", models.CharField(max_length=64)),
                ("verified", models.BooleanField(default=False)),
                ("arrived_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("completed", "Completed"),
                            ("no_consent", "No Consent"),
                            ("screened_out", "Screened Out"),
                            ("no_work", "No Work"),
                            ("returned", "Returned"),
                        ],
                        max_length=15,
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="submissions",
                        to="annotation.member",
                    ),
                ),
                (
                    "prolific",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="submissions",
                        to="annotation.prolific",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Adjudication",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("utsb_label", models.PositiveSmallIntegerField()),
                ("note", models.TextField(blank=True)),
                ("decided_at", models.DateTimeField(auto_now=True)),
                (
                    "member",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="annotation.member",
                    ),
                ),
                (
                    "pair",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="adjudication",
                        to="annotation.pair",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("utsb_label__lt", 7)), name="ruling_is_a_grade"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Score",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("query_key", models.TextField()),
                ("doc_key", models.TextField()),
                ("score", models.FloatField()),
                ("tokens", models.PositiveIntegerField(null=True)),
                ("stop", models.PositiveIntegerField(null=True)),
                ("input_digest", models.CharField(blank=True, max_length=32)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="scores",
                        to="annotation.run",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["input_digest"], name="scores_by_input")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("run", "query_key", "doc_key"), name="one_score_per_result"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Sighting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=32)),
                (
                    "member",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sightings",
                        to="annotation.member",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("digest", "member"), name="one_sighting_per_body")
                ],
            },
        ),
        migrations.CreateModel(
            name="ReferenceLabel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("query_key", models.TextField()),
                ("doc_key", models.TextField()),
                ("grade", models.PositiveSmallIntegerField()),
                (
                    "batch",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.batch"
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reference_labels",
                        to="annotation.study",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("study", "query_key", "doc_key"), name="one_reference_label"
                    )
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="query",
            constraint=models.UniqueConstraint(fields=("study", "key"), name="one_query_per_id"),
        ),
        migrations.AddConstraint(
            model_name="pasttext",
            constraint=models.UniqueConstraint(
                fields=("study", "kind", "version"), name="one_text_per_version"
            ),
        ),
        migrations.AddIndex(
            model_name="pair",
            index=models.Index(
                condition=models.Q(("open_slots__gt", 0)), fields=["study", "query"], name="open_pairs"
            ),
        ),
        migrations.AddConstraint(
            model_name="pair",
            constraint=models.UniqueConstraint(fields=("query", "document"), name="one_pair_per_result"),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(fields=("study", "user"), name="one_membership_per_user"),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(
                fields=("study", "pseudonym"), name="one_member_per_pseudonym"
            ),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.CheckConstraint(
                condition=models.Q(("role__in", [1, 2, 3])), name="member_role_is_known"
            ),
        ),
        migrations.AddIndex(
            model_name="judgment",
            index=models.Index(fields=["member", "status", "kind", "id"], name="work_by_member"),
        ),
        migrations.AddIndex(
            model_name="judgment",
            index=models.Index(
                condition=models.Q(("lease_until__isnull", False)),
                fields=["study", "lease_until"],
                name="leases",
            ),
        ),
        migrations.AddConstraint(
            model_name="judgment",
            constraint=models.UniqueConstraint(fields=("pair", "member"), name="one_judgment_per_assessor"),
        ),
        migrations.AddConstraint(
            model_name="judgment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("benefit__in", ["", "revised", "confirmed", "not_needed"]),
                    ("kind__in", ["study", "practice", "qualification", "gold"]),
                    ("reason__in", ["", "missing_term", "video", "other"]),
                ),
                name="judgment_choices_are_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="judgment",
            constraint=models.CheckConstraint(
                condition=models.Q(("uts_label__lt", 7), ("utsb_label__lt", 7)), name="labels_are_grades"
            ),
        ),
        migrations.AddConstraint(
            model_name="judgment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("status", "finished"),
                        ("utsb_label__isnull", False),
                        models.Q(
                            models.Q(("uts_label__isnull", False), ("utsb_label__isnull", False)),
                            ("batch__isnull", False),
                            _connector="OR",
                        ),
                    ),
                    models.Q(
                        models.Q(("highlights__isnull", True), ("reason", "")),
                        ("benefit", ""),
                        ("utsb_label__isnull", True),
                        models.Q(
                            models.Q(("status", "leased"), ("uts_label__isnull", True)),
                            models.Q(("status", "locked"), ("uts_label__isnull", False)),
                            ("status", "skipped"),
                            _connector="OR",
                        ),
                    ),
                    _connector="OR",
                ),
                name="labels_match_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="judgment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        models.Q(("uts_label__isnull", False), ("utsb_label__isnull", False), _negated=True),
                        ("benefit", ""),
                    ),
                    models.Q(
                        ("uts_label__isnull", False),
                        ("utsb_label__isnull", False),
                        models.Q(("uts_label", models.F("utsb_label")), _negated=True),
                        ("benefit", "revised"),
                    ),
                    models.Q(
                        ("uts_label__isnull", False),
                        ("utsb_label__isnull", False),
                        ("uts_label", models.F("utsb_label")),
                        models.Q(("benefit", "revised"), _negated=True),
                    ),
                    _connector="OR",
                ),
                name="revised_exactly_when_labels_differ",
            ),
        ),
        migrations.AddConstraint(
            model_name="judgment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("highlights__isnull", True), ("reason", ""), _connector="OR"),
                    models.Q(
                        models.Q(("benefit", "not_needed"), _negated=True),
                        models.Q(("highlights__isnull", True), ("reason", "")),
                        _connector="OR",
                    ),
                ),
                name="evidence_matches_benefit",
            ),
        ),
        migrations.AddConstraint(
            model_name="judgment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("batch__isnull", False),
                    models.Q(("status", "finished"), _negated=True),
                    ("benefit", "not_needed"),
                    models.Q(
                        models.Q(("benefit", ""), _negated=True),
                        models.Q(("highlights__isnull", True), ("reason", ""), _negated=True),
                    ),
                    _connector="OR",
                ),
                name="a_hit_is_finished_whole",
            ),
        ),
        migrations.AddConstraint(
            model_name="judgment",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("holds_slot", False),
                    models.Q(
                        ("kind", "study"), ("late", False), models.Q(("status", "skipped"), _negated=True)
                    ),
                    _connector="OR",
                ),
                name="only_study_work_holds_a_slot",
            ),
        ),
        migrations.AddIndex(
            model_name="document",
            index=models.Index(
                condition=models.Q(("digest", "")), fields=["study"], name="documents_without_body"
            ),
        ),
        migrations.AddConstraint(
            model_name="document",
            constraint=models.UniqueConstraint(fields=("study", "key"), name="one_document_per_id"),
        ),
        migrations.AddConstraint(
            model_name="check",
            constraint=models.CheckConstraint(
                condition=models.Q(("kind", "study"), _negated=True), name="a_check_is_not_study_work"
            ),
        ),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.UniqueConstraint(
                fields=("prolific", "session"), name="one_submission_per_session"
            ),
        ),
    ]
