"""The viewer's Parse code tab: TensorFlow code that reads the files."""

from nbfeed.findings.wording import counted
from nbfeed.records.parse_code import code_for
from nbfeed.views.requests import request
from nbfeed.views.tabs.tab import Tab

_DAMAGE_WARNING = """\
# Warning: some records are damaged or are not Examples, and TensorFlow raises an error there.
# The last line makes it go on, but after damage it loses the rest of that file. To keep every
# intact record, export nbfeed.open_tfrecord(path, on_error="skip") with nbfeed.write_tfrecord.
"""
_SKIP_ERRORS = "dataset = dataset.ignore_errors(log_warning=True)\n"


class ParseCodeTab(Tab):
    name = "Parse code"

    @request()
    def parse_code(self) -> str:
        model = self.session.model
        model.wait_for_row(model.rows.count)  # the first records alone could give the wrong types
        files, records = model.files, model.rows.records
        if files is None or records is None or not (records.source.schema or records.mixed_keys):
            raise ValueError("No Examples could be read here, so there is nothing to parse.")
        source = records.source
        code = code_for(source.data.location.paths, source.schema, files.folder, records.mixed_keys)
        if records.lost or len(records.others):
            code = f"{_DAMAGE_WARNING}{code}{_SKIP_ERRORS}"
        if unread := len(records.too_large):
            code = f"# This may not fit {counted(unread, 'record')} too large to read here.\n{code}"
        return code
