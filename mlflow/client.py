"""Ask a served model about image files, with nothing but the standard library.

python mlflow/client.py http://127.0.0.1:5001 IMAGE...
"""

import json
import sys
from base64 import b64encode
from pathlib import Path
from urllib.request import Request, urlopen

address, *paths = sys.argv[1:]
rows = [{"image": b64encode(Path(path).read_bytes()).decode()} for path in paths]
body = json.dumps({"dataframe_records": rows}).encode()
with urlopen(Request(f"{address}/invocations", body, {"Content-Type": "application/json"})) as response:
    answers = json.load(response)["predictions"]
print(json.dumps([{"path": path, **answer} for path, answer in zip(paths, answers, strict=True)], indent=1))
