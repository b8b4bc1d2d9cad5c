"""docs/deploy.md and its CI step, followed with Django."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT
from harness.system import run

SETTINGS = """
SECRET_KEY = "test"
INSTALLED_APPS = ["shop"]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.postgresql", "NAME": "{name}"}}}}
"""
MANAGE = "from django.core.management import execute_from_command_line; execute_from_command_line()"
MIGRATIONS = [
    'm.CreateModel("Order", [("id", models.AutoField(primary_key=True)), ("total", models.IntegerField())])',
    'm.AddField("Order", "note", models.TextField(null=True))',
    'm.AddIndex("Order", models.Index(fields=["total"], name="by_total"))',
]


@pytest.fixture
def shell(db, tmp_path):
    """Runs a command line in a Django project whose first migration has been applied."""
    (folder := tmp_path / "shop/migrations").mkdir(parents=True)
    (folder / "__init__.py").touch()
    (tmp_path / "settings.py").write_text(SETTINGS.format(name=db.name))
    (tmp_path / "manage.py").write_text(MANAGE)
    for number, operation in enumerate(MIGRATIONS):
        (folder / f"m{number}.py").write_text(
            "from django.db import migrations as m, models\n"
            "class Migration(m.Migration):\n"
            f"    dependencies = {[('shop', f'm{number - 1}')] * (number > 0)}\n"
            f"    operations = [{operation}]\n"
        )
    path = f"{db.cluster.installation.bindir}:/usr/bin:/bin"
    env = db.env | {"DJANGO_SETTINGS_MODULE": "settings", "PATH": path}

    def shell(line, **options):
        line = line.replace("python ", f"{sys.executable} ")
        return run("sh", "-c", line, cwd=tmp_path, env=env, **options)

    shell("python manage.py migrate shop m0")
    return shell


def test_the_line_for_django_lets_traffic_pass(shell, scene):
    line = re.search(r"\| Django \| `(.*)` \|", (ROOT / "docs/deploy.md").read_text())[1]
    reader = scene.idle("BEGIN", "TABLE shop_order")
    with ThreadPoolExecutor() as pool:
        migration = pool.submit(shell, line)
        try:
            scene.observer.wait_for("SELECT true FROM pglockext.wait_chains WHERE yielding")
            scene.idle("INSERT INTO shop_order (total) VALUES (7)", lock_timeout="1min")
        finally:
            reader.execute("COMMIT")
    migration.result()
    assert scene.observer.rows("SELECT total, note FROM shop_order") == [{"total": 7, "note": None}]


def test_the_ci_step_fails_for_the_index_alone(shell):
    step = re.search(r"(?s)```sh\n(.*?)```", (ROOT / "docs/check-migration.md").read_text())[1]
    shell("python manage.py sqlmigrate shop m1 > migration.sql")
    shell(step)
    shell("python manage.py sqlmigrate shop m2 > migration.sql")
    failed = shell(step, check=False)
    assert failed.returncode != 0
    assert re.search(r"(?s)verdict +\| long.*CREATE INDEX CONCURRENTLY", failed.stdout)
