import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ctxkit", "0002_cache_clearing"),
    ]

    operations = [
        migrations.CreateModel(
            name="Trigger",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=50)),
                ("subject", models.CharField(max_length=255)),
                ("queue", models.CharField(max_length=10)),
            ],
        ),
        migrations.AlterField(
            model_name="job",
            name="due_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now,
                help_text="When a worker may take it. While one has it, when the lease ends.",
            ),
        ),
    ]
