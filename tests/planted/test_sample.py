"""Two of the known planted jobs, on real PyTorch and the made-up GPU. `make planted` runs them all."""

import pytest

from tests.planted import environments, scores
from tests.planted.known.table import JOBS
from tests.planted.trial import diagnose, running
from tests.support.processes import eventually
from tests.support.tools import ROOT, unavailable

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("name", ["collect_each_step", "per_class_accuracy"])
def test_diagnose_names_the_planted_line_and_its_cause(name):
    python = ROOT / ".venv-lab/bin/python"
    if not python.exists():
        unavailable("run `make frameworks`, which installs PyTorch")
    job = next(job for job in JOBS if job.name == name)
    with environments.stage() as (folder, library, environment):
        script, planted = job.copy("known", folder / "project")
        with running(job, script, python, library, environment, folder / "log") as (gpus, _):

            def is_right():
                result = scores.score(job, planted, 0, diagnose(gpus.environment, "--duration=6s"))
                assert (result["cause"], result["right"]) == (job.cause, True), result
                return True

            # While another test crowds the job off its core, that is the right diagnosis.
            eventually(is_right, 120)
