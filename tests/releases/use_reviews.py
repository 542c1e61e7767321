"""Run by the second release: its client uses reviews as its manual says, and prints what it understood."""

import json
import sys

from dossier.client import Client
from tests.answerer.reviews.portfolio import CAP, NOTICE, RULES, ended


def main(url, stored_id):
    with Client(url) as client:
        seen = {"statuses": [[cell.status for cell in row.cells.values()] for row in client.get_review(stored_id).rows]}
        review = ended(client, client.create_review("Theirs", [NOTICE], rules=RULES[:1]), violation="*", sort="notice")
        seen["broken"] = [row.key for row in review.rows]
        client.correct_cell(review.id, "c0000", "notice", action="confirm")
        row = client.correct_cell(review.id, "c0005", "notice", "5 days")
        seen["corrected"] = [row.cells["notice"].text, row.violations]
        seen["to read"] = client.estimate_run(review.id, fields=[NOTICE, CAP]).rows_to_read
        ended(client, client.run_review(review.id, fields=[NOTICE, CAP]))
        seen["exported"] = client.export_review(review.id, "csv").decode("utf-8-sig").split(",")[:6]
        client.delete_review(review.id)
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
