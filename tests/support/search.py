"""Looks for a text wherever talkover could have left it."""

from sqlalchemy import inspect, text


def holding(db, folder, words):
    """The tables, as the database itself lists them, and the files below `folder` whose bytes have them."""
    with db.read() as connection:
        tables = {
            name
            for name in inspect(connection).get_table_names()
            if words.lower() in repr(connection.execute(text(f"SELECT * FROM {name}")).all()).lower()
        }
    return tables | {
        name for name, content in files_in(folder).items() if words.lower().encode() in content.lower()
    }


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
