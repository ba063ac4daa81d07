"""Find cracks in road video on small computers.

Only the names in `__all__` are public. Importing this package loads no torch.
"""

from edgecrack import openmp
from edgecrack.segmenter import Segmentation, Segmenter
from edgecrack.workflows.archive import run_archive
from edgecrack.workflows.bench import bench
from edgecrack.workflows.check_data import check_data
from edgecrack.workflows.check_rig import check_rig
from edgecrack.workflows.demo import demo
from edgecrack.workflows.demo_survey import demo_survey
from edgecrack.workflows.doctor import doctor
from edgecrack.workflows.evaluate import evaluate
from edgecrack.workflows.export import export
from edgecrack.workflows.import_checkpoint import import_checkpoint
from edgecrack.workflows.run import run
from edgecrack.workflows.survey import survey
from edgecrack.workflows.train import train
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
    "demo_survey",
    "doctor",
    "evaluate",
    "export",
    "import_checkpoint",
    "run",
    "run_archive",
    "survey",
    "train",
]

openmp.wait_passively_by_default()
