"""An invented master agreement and its order form, beside another company's contract."""

from pathlib import Path

_FOLDER = Path(__file__).parents[2] / "retriever" / "amendments" / "northwind"
OTHER = """# Cloud Service Agreement

This Cloud Service Agreement is made between Harbour Foods Ltd ("Customer") and Quillon Hosting Inc. ("Provider").

## 8. Liability

8.1 Each party's total liability is limited to the General Cap Amount.
"""
DOCUMENTS = [
    *({"id": name, "text": (_FOLDER / f"{name}.md").read_text(encoding="utf-8")} for name in ("msa", "order-form")),
    {"id": "cloud", "text": OTHER},
]

INTEREST = "Late amounts bear interest at 4% per year above the Bank of England base rate."
INDEMNITY = (
    "Supplier shall indemnify Customer against any third-party claim that the Services infringe intellectual property "
    "rights, except to the extent that the claim arises from Customer's modification of the Services."
)
TERMINATION = (
    "Customer may terminate this Agreement for convenience by giving Supplier thirty (30) days' written notice."
)
CAP = "Each party's total liability under this Agreement is limited to EUR 500,000."
