"""A validator tries a secure sum on the shared set."""

import numpy as np

from node.learning.model.codec import State, Update
from node.learning.model.memory import recall
from node.learning.model.network import seed_everything
from node.learning.model.schema import Array
from node.learning.model.sketch import WIDE
from node.learning.screening.novelty import MIN_GRADIENTS, remainders_of
from node.learning.screening.patterns import foreign_outputs
from node.learning.screening.probe import Probe
from node.learning.training.learner import Learner
from node.learning.valuation.gradient import shared_gradient
from node.secure.screens import MAX_PATTERNS, MIN_PARAMETERS, Inspection
from node.secure.sections import Section, size_of, span_of


def inspect(learner: Learner, base: State, round: int, mean: Update) -> Inspection:
    schema, settings, shared = learner.network.schema, learner.settings, learner.local_data.shared
    size, wanted = size_of(schema, Section.CHANGE), {*settings.screens}
    if shared is None:  # No hold-out had any gradient either.
        return Inspection(np.zeros(size, np.float32))
    reading = None
    opens_numbers = wanted & {"stale", "twin"} and size >= MIN_PARAMETERS
    if opens_numbers or "foreign" in wanted:
        seed_everything(0)
        objective = learner.plain_objective(round)
        with learner.task.running("scoring"):
            probe = Probe(learner.network, objective, shared, settings.eval_batch_size, shared=True)
            reading = probe.read(base.model, WIDE)
    found = Inspection(shared_gradient(learner, shared, base.model, round, mean))
    if reading is None:
        return found
    if opens_numbers:
        remainders = remainders_of(recall(schema, base.memory, WIDE), reading.gradients)
        if np.linalg.matrix_rank(remainders @ remainders.T, 1e-4) >= MIN_GRADIENTS:
            found = found._replace(remainders=remainders)
    if "foreign" in wanted and (layer := reading.layer) and layer.reads_data:
        shape = layer.gradient.shape
        change: Array = mean.levels[layer.name].ravel()[:].reshape(shape).astype(np.float32)
        gradient = found.gradient[span_of(schema, layer.name)].reshape(shape)
        patterns = foreign_outputs(change, gradient, layer.whitening.inverse, MAX_PATTERNS)
        found = found._replace(layer=layer.name, patterns=patterns)
    return found
