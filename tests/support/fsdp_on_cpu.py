"""Runs a script with real FSDP2 over CPU ranks, which torch allows and accelerate does not offer."""

import runpy
import sys
from pathlib import Path

from accelerate.state import AcceleratorState, DistributedType, PartialState

begin = AcceleratorState.__init__


def sharded(self, *arguments, fsdp_plugin=None, **named):
    begin(self, *arguments, fsdp_plugin=fsdp_plugin, **named)
    if fsdp_plugin is not None:
        self.fsdp_plugin = fsdp_plugin
        self.distributed_type = PartialState().distributed_type = DistributedType.FSDP


if __name__ == "__main__":
    AcceleratorState.__init__ = sharded
    del sys.argv[0]
    # This folder's modules could hide packages of the same name.
    sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    if Path(sys.argv[0]).parent.name == "scripts":
        sys.path.insert(0, str(Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")
