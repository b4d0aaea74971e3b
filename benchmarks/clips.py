"""`colpo ingest` on 2,000 slightly shifted frames of ten photos, beside 2,000 distinct photos of the same size.

python benchmarks/clips.py ANNOCERV [--scratch FOLDER]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from duplicates import shifted
from PIL import Image
from timing import colpo, photos

CLIPS, FRAMES = 10, 200


def frames(annocerv, folder):
    folder.mkdir(exist_ok=True)
    random, lines = np.random.default_rng(0), ["path,patient"]
    for clip in range(CLIPS):
        photo = Image.open(min(annocerv.glob(f"Case {11 + 7 * clip}/*Aceto*.jpg"))).resize((800, 600))
        for frame in range(FRAMES):
            shifted(photo, random).save(folder / f"{clip}-{frame}.jpg", quality=90)
            lines.append(f"{clip}-{frame}.jpg,{clip}-{frame}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def main(annocerv, scratch):
    sheets = {"distinct": photos(scratch, CLIPS * FRAMES), "clips": frames(annocerv, scratch / "clips")}
    for name, sheet in sheets.items():
        with TemporaryDirectory() as workspace:
            run, _ = colpo("ingest", sheet, "--name", name, "--workspace", workspace)
            ids = "SELECT image_id FROM near_copies UNION SELECT other_image_id FROM near_copies"
            query = f"SELECT count(*) AS found FROM images WHERE image_id IN ({ids})"
            [row] = colpo("sql", query, "--workspace", workspace)[1]
        print(f"{name}: {run.seconds:.1f} s, {row['found']} files with a near copy", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annocerv", type=Path)
    parser.add_argument("--scratch", type=Path, help="keep the generated photos here, for the next run")
    given = parser.parse_args()
    with TemporaryDirectory() as temporary:
        main(given.annocerv, given.scratch or Path(temporary))
