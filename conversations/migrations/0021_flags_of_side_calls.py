import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0020_lab_estimates"),
    ]

    operations = [
        migrations.AlterField(
            model_name="flag",
            name="exchange",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                help_text="The call that sent or received the message, or else a side call in which it happened.",
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="conversations.exchange",
            ),
        ),
    ]
