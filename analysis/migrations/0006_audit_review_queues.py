from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analysis", "0005_move_models"),
    ]

    operations = [
        migrations.AddField(
            model_name="audit",
            name="model_disputes",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="audit",
            name="uncertain",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="audit",
            name="uncertain_counts",
            field=models.JSONField(default=dict),
        ),
        # An audit is derived, and the Quality page computes a missing one.
        migrations.RunSQL("DELETE FROM analysis_audit", migrations.RunSQL.noop),
    ]
