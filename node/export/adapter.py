"""A PEFT model's adapter as a folder that `PeftModel.from_pretrained` loads.

The adapter's description is taken from the live model and kept in the federation's folder, so
that an export need not run the task's code.
"""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from node.errors import ConfigError
from node.learning.model.schema import Schema, Tensors
from p2p.files import write_atomic

if TYPE_CHECKING:
    from node.learning.model.network import Network

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


class Adapter(BaseModel):
    version: Literal[1] = 1
    config: dict[str, Any]
    names: dict[str, str]
    """The model's name for each tensor of the adapter's file."""

    @classmethod
    def of(cls, network: Network) -> Self | None:
        """None unless the task's model is a PeftModel with one adapter."""
        model: Any = network.module
        if len(getattr(model, "peft_config", ())) != 1:
            return None
        from peft import get_peft_model_state_dict

        ((name, config),), state = model.peft_config.items(), model.state_dict()
        places = {tensor.data_ptr(): key for key, tensor in state.items()}
        saved = get_peft_model_state_dict(model, state, name, save_embedding_layers=False)
        if not all(tensor.data_ptr() in places for tensor in saved.values()):
            return None  # Prompt tuning saves what it computes from its parameters.
        with tempfile.TemporaryDirectory() as folder:
            config.save_pretrained(folder)
            described = json.loads(Path(folder, CONFIG).read_text("utf-8"))
        names = {key: places[tensor.data_ptr()] for key, tensor in saved.items()}
        return cls(config=described | {"inference_mode": True}, names=names)

    def write(self, folder: Path, schema: Schema, tensors: Tensors, first: Tensors) -> None:
        """`first` is the federation's first model, to which the adapter must add all changes."""
        own = {name: spec.name for spec in schema.tensors for name in (spec.name, *spec.aliases)}
        covered = {own[name] for name in self.names.values()}
        for name in sorted(first.keys() - covered):
            if not np.array_equal(tensors[name], first[name]):
                raise ConfigError(
                    f"{name} was trained but is not part of the adapter; export the whole model "
                    "with --format safetensors"
                )
        state = {key: np.require(tensors[own[name]], None, "A") for key, name in self.names.items()}
        folder.mkdir(parents=True, exist_ok=True)
        write_atomic(folder / WEIGHTS, safetensors.numpy.save(state, {"format": "pt"}))
        write_atomic(folder / CONFIG, json.dumps(self.config, indent=2, sort_keys=True).encode())
