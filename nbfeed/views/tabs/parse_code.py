"""The viewer's Parse code tab: TensorFlow code that reads the files."""

from nbfeed.findings.wording import counted
from nbfeed.records.parse_code import code_for
from nbfeed.views.requests import request
from nbfeed.views.tabs.tab import Tab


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
        if unread := len(records.too_large):
            return f"# This may not fit {counted(unread, 'record')} too large to read here.\n{code}"
        return code
