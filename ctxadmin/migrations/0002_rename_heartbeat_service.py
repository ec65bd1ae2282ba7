from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("ctxadmin", "0001_initial")]

    operations = [migrations.RenameField(model_name="heartbeat", old_name="duty", new_name="service")]
