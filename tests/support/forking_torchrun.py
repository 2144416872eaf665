"""torchrun, but the ranks are forked after the slow imports, which would be most of a tiny run's time."""

import importlib
import os

if __name__ == "__main__":
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # torchrun does the same, but torch has read it by then.
    for module in ("peft", "trl.trainer.grpo_trainer"):
        importlib.import_module(module)
    from torch.distributed.run import main

    main()
