"""Find cracks in road video on small computers.

Only the names in `__all__` are public. Importing this package loads no torch.
"""

from edgecrack.data.check import check_data
from edgecrack.deploy.bench import bench
from edgecrack.deploy.doctor import doctor
from edgecrack.deploy.export import export
from edgecrack.evaluation.evaluate import evaluate
from edgecrack.inference.archive import run_archive
from edgecrack.inference.demo import demo
from edgecrack.inference.propose import propose_labels
from edgecrack.inference.run import run
from edgecrack.inference.segmenter import Segmentation, Segmenter
from edgecrack.mapping.demo import demo_map
from edgecrack.mapping.map_surveys import map_surveys
from edgecrack.surveying.check_rig import check_rig
from edgecrack.surveying.demo import demo_survey
from edgecrack.surveying.survey import survey, survey_drives
from edgecrack.training import openmp
from edgecrack.training.import_checkpoint import import_checkpoint
from edgecrack.training.train import train
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.topology import Topology

__all__ = [
    "EdgecrackError",
    "Segmentation",
    "Segmenter",
    "Topology",
    "bench",
    "check_data",
    "check_rig",
    "demo",
    "demo_map",
    "demo_survey",
    "doctor",
    "evaluate",
    "export",
    "import_checkpoint",
    "map_surveys",
    "propose_labels",
    "run",
    "run_archive",
    "survey",
    "survey_drives",
    "train",
]

openmp.wait_passively_by_default()
