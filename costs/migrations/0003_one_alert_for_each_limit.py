from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("costs", "0002_charge_agent_and_tags"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="alert",
            name="one_alert_a_threshold",
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                fields=("budget", "starts_on", "user_id", "period", "limit_nanos", "threshold", "is_sample"),
                name="one_alert_a_threshold",
            ),
        ),
    ]
