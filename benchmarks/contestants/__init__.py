"""Who is compared. Each module here drives one library, and only that contestant's process imports it."""

import dataclasses

from benchmarks.workloads import Workload


@dataclasses.dataclass(frozen=True)
class Contestant:
    module: str  # in this package; it has a class `Runner`
    precision: str
    variant: str = ""
    by_default: bool = True
    needs_full_warm_up: bool = True  # it compiles or caches something for each shape

    @property
    def is_ours(self) -> bool:
        return self.module in ("ours", "export")

    @property
    def precision_class(self) -> str:
        return "float32" if self.precision == "float32" else "reduced"

    def enters(self, workload: Workload) -> bool:
        if self.variant == "lookup":  # In a sampled batch its drafts are only a cost.
            return workload.is_one_stream or (workload.new_tokens > 0 and not workload.samples)
        return workload.is_one_stream or self.variant != "stateful"


_PRECISIONS = ("float32", "bfloat16", "int8")
CONTESTANTS = {
    **{f"gpt2-tf-{precision}": Contestant("ours", precision) for precision in _PRECISIONS},
    **{f"openvino-{precision}": Contestant("openvino", precision) for precision in _PRECISIONS},
    **{f"openvino-lookup-{precision}": Contestant("openvino", precision, "lookup") for precision in _PRECISIONS},
    **{
        f"openvino-stateful-{precision}": Contestant("openvino", precision, "stateful", by_default=False)
        for precision in _PRECISIONS
    },
    "ctranslate2-float32": Contestant("ctranslate2", "float32", needs_full_warm_up=False),
    "ctranslate2-int8": Contestant("ctranslate2", "int8", needs_full_warm_up=False),
    "llama.cpp-float32": Contestant("llama", "float32", needs_full_warm_up=False),
    "llama.cpp-int8": Contestant("llama", "int8", needs_full_warm_up=False),
    "transformers-float32": Contestant("transformers", "float32", needs_full_warm_up=False),
    "transformers-bfloat16": Contestant("transformers", "bfloat16", by_default=False),
    "export-float32": Contestant("export", "float32", needs_full_warm_up=False),
    **{
        f"export-xla-{precision}": Contestant("export", precision, "xla", by_default=precision == "float32")
        for precision in _PRECISIONS
    },
}
BASELINE = "transformers-float32"
