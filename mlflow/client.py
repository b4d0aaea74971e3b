"""Ask a served model about image files, with nothing but the standard library."""

import argparse
import json
import sys
from base64 import b64encode
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("address", help="such as http://127.0.0.1:5001")
parser.add_argument("images", nargs="+")
parser.add_argument(
    "--clinical", action="append", default=[], metavar="NAME=VALUE", help="if the images' patient has any"
)
parser.add_argument("--case", help="a name for the visit, to get one answer for all its images")
given = parser.parse_args()

values = dict(text.partition("=")[::2] for text in given.clinical) | ({"case": given.case} if given.case else {})
try:
    rows = [{**values, "image": b64encode(Path(path).read_bytes()).decode()} for path in given.images]
except OSError as error:
    sys.exit(f"Cannot read {error.filename}: {error.strerror}.")

try:
    body = json.dumps({"dataframe_records": rows}).encode()
    address = f"{given.address.rstrip('/')}/invocations"
    with urlopen(Request(address, body, {"Content-Type": "application/json"})) as response:
        answers = json.load(response)["predictions"]
except HTTPError as error:
    # MLflow's message quotes the request, and ends with the cause and a traceback.
    cause = error.read().decode().partition('"stack_trace"')[0].rpartition("Error: ")[2]
    sys.exit(f"The server answered {error.code}: {cause[:1000]}")
except (OSError, ValueError) as error:
    sys.exit(f"No answer from {given.address}: {error}")
print(json.dumps([{"path": path, **answer} for path, answer in zip(given.images, answers, strict=True)], indent=1))
