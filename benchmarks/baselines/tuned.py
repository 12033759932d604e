"""The papers' loop as a practised user runs it.

It has bfloat16 where the hardware does, channels-last weights and fused Adam. On a GPU it also has loader processes
that stay up and pin their batches.
"""

from functools import cache

import torch

from benchmarks.baselines import plain
from kneetune.trainables.device import Device


class Training(plain.Training):
    def __init__(self, job, p, loaders):
        super().__init__(job, p)
        trial, self.loaders = job["trial"], loaders
        self.model.to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.Adam(
            self.model.parameters(), trial["lr"], weight_decay=trial["weight_decay"], fused=True
        )
        self.plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, factor=0.3, patience=3)
        self.has_bfloat16 = Device.find().dtype == torch.bfloat16
        if plain.DEVICE == "cuda":
            self._loader = cache(self._lasting_loader)

    def logits(self, images):
        with torch.autocast(plain.DEVICE, torch.bfloat16, enabled=self.has_bfloat16):
            return self.model(images.to(plain.DEVICE, non_blocking=True)).float()

    def _lasting_loader(self, exams, shuffle):
        options = {"num_workers": self.loaders, "persistent_workers": True, "pin_memory": True}
        options["multiprocessing_context"] = "fork"  # a script's default, though this process was spawned
        batch_size = self.job["trial"]["batch_size"]
        return torch.utils.data.DataLoader(exams, batch_size, shuffle, collate_fn=exams.collate, **options)
