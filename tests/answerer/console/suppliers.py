"""Suppliers' contracts whose terms end a given number of months from now, and a stand-in that reads them."""

import re
from datetime import date

US = "Northwind Logistics GmbH"
_TODAY = date.today()
_RENEWAL = "It then renews automatically for successive terms of 12 months, unless a party gives {} before a term ends."


def twentieth(months, day=20):
    """A day in the month that is `months` from this one. No term ends near a month's end, where a day can be argued."""
    year, month = divmod(_TODAY.year * 12 + _TODAY.month - 1 + months, 12)
    return date(year, month + 1, day)


def written(day):
    return f"{day.day} {day:%B %Y}"


def agreement(supplier, first_end, months, notice):
    """Its first term of `months` ends on the 20th, `first_end` months from now. With no `notice`, it does not renew."""
    renewal = _RENEWAL.format(notice) if notice else "It then expires and does not renew."
    return f"""# {supplier} Services Agreement

This Services Agreement is made on {written(twentieth(first_end - months, 21))} between {US} ("Customer") and \
{supplier} Ltd ("Supplier").

## 1. Term

1.1 This Agreement takes effect on {written(twentieth(first_end - months, 21))}, for a first term of {months} months.

1.2 {renewal}

1.3 Customer may end this Agreement without cause on 3 weeks' notice, if it pays the fees for the rest of the term.

## 2. Payment and claims

2.1 Customer shall pay each invoice within 30 days.

2.2 Supplier shall indemnify Customer against any claim that the services infringe a patent.

## 3. Law

3.1 This Agreement is governed by the law of England.
"""


def amendment(supplier, first_end, months, notice):
    """It takes the place of the renewal clause of the `agreement` of the same arguments."""
    return f"""# Amendment No. 1 to the {supplier} Services Agreement

This Amendment No. 1 is effective {written(twentieth(-3))} and amends the {supplier} Services Agreement dated \
{written(twentieth(first_end - months, 21))} between {US} ("Customer") and {supplier} Ltd ("Supplier").

1. Section 1.2 is deleted and replaced with: "{_RENEWAL.format(notice)}"

2. All other terms remain in force.
"""


_CLAUSES = {
    "our_role": [(r'GmbH \("(Customer)"\)', "{}")],
    "counterparty": [(r'and (\w+ Ltd) \("Supplier"\)', "{}")],
    "start_date": [(r"takes effect on (\d+ \w+ \d+)", "{}")],
    "initial_term": [(r"first term of (\d+ months)", "{}")],
    "auto_renewal": [("(renews automatically)", "true"), ("(does not renew)", "false")],
    "renewal_term": [(r"successive terms of (\d+ months)", "{}")],
    "renewal_notice": [(r"gives (\d+ days)' notice", "{}"), ("gives (reasonable notice)", "<words>{}</words>")],
    "termination_notice": [(r"without cause on (\d+ weeks)", "{}")],
    "ip_indemnity": [("(indemnify Customer against any claim)", "true")],
    "payment_term": [(r"each invoice within (\d+ days)", "{}")],
    "governing_law": [(r"the law of (\w+)", "{}")],
}


def reader(playbook):
    """It points at every wording of a field, and knows nothing of amendments or of the calendar."""

    def step(call):
        asked = call.prompt.rpartition("</source>")[2]
        names = ["our_role", *(field["name"] for field in playbook["fields"])]
        return "\n".join(
            f'<field name="{name}">{inside}</field>'
            for name in names
            if re.search(rf"\b{name}\b", asked)
            for inside in _pointers(name, call.sources) or ["<not_found/>"]
        )

    return step


def _pointers(name, sources):
    return [
        f'{value.format(found[1])} <cite source="{number}">{found[0]}</cite>'
        for pattern, value in _CLAUSES.get(name, [])
        for number, text in sources.items()
        for found in re.finditer(pattern, text)
    ]
