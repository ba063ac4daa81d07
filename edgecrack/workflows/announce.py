"""What is said of a model before work with it starts."""

import logging

from edgecrack.engines.choosing import Decision
from edgecrack.folders import model_label
from edgecrack_runtime.store import StoredModel

log = logging.getLogger(__name__)


def announce(verb: str, model: StoredModel, how: str) -> None:
    log.info(f"{verb} {model_label(model)} ({model.card.architecture.name}) {how}.")
    if model.card.rendered_only:
        log.warning("This model has seen rendered roads only, so do not trust it on real ones.")


def announce_run(model: StoredModel, decision: Decision) -> None:
    announce("Running", model, f"on {decision.choice}")
    if decision.missed_parity:
        log.warning(f"{decision.choice} missed its parity budget, and runs only as it was named.")
    for reason in decision.passed_over:
        log.warning(reason)
