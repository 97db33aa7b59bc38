"""Find records with the same content, which would match each other or leak test images into training."""

from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress

from reidfuse.data.records import Record
from reidfuse.data.utils.formatting import format_count, format_labels


def get_content_key(record: Record) -> Hashable:
    """Return a key that is equal for the same pixels or, before decoding, for the same file and box."""
    if record.decoded_crop is not None:
        return record.decoded_crop.digest
    file_identity: Hashable = record.path
    with suppress(OSError):  # A missing file is reported when it is decoded.
        if (stat_result := record.path.stat()).st_ino:  # Some network drives report inode 0.
            file_identity = stat_result.st_dev, stat_result.st_ino
    return file_identity, record.video_frame, record.box


def drop_duplicates(records: list[Record], notes: list[str]) -> list[Record]:
    """Keep one record for each content and label, in order, and report the duplicates in `notes`."""
    records_by_content: defaultdict[Hashable, list[Record]] = defaultdict(list)
    for record in records:
        records_by_content[get_content_key(record)].append(record)
    duplicates, conflicting_records = [], []
    for identical_records in records_by_content.values():
        persons = {record.person for record in identical_records if record.person}
        conflicting_records += identical_records if len(persons) > 1 else []
        kept_labels = set()
        # Keep the record with the shortest name: 1.bmp, not "1 - Copy.bmp".
        for record in sorted(identical_records, key=lambda record: len(record.name)):
            # Each track keeps a crop, even if another track has the same box.
            label_key = record.person or (record.track and (record.camera, record.track)), record.split
            if label_key in kept_labels or (persons and not record.person):
                duplicates.append(record)
            kept_labels.add(label_key)
    if duplicates:
        formatted_names = format_labels((record.name for record in duplicates), 3)
        notes.append(
            f"Skipped {format_count(len(duplicates), 'image')} as copies of others: {formatted_names}."
        )
    if conflicting_records:
        formatted_names = format_labels(record.name for record in conflicting_records)
        notes.append(f"Identical images have different persons, so some labels are wrong: {formatted_names}.")
    duplicate_ids = set(map(id, duplicates))
    return [record for record in records if id(record) not in duplicate_ids]
