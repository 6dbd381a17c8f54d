"""Reading PDF documents."""

import pytest

from workbench.data.documents import convert_table_to_document, read_document
from workbench.errors import InputError

LINE_BREAK = ")Tj 0 -11 Td("


def write_pdf(path, *page_texts):
    # Objects 1 and 2 are the catalog and the page tree. Each page adds a page object and a content stream.
    page_ids = range(3, 3 + 2 * len(page_texts), 2)
    page_objects = "".join(
        f"{page_id} 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 99]/Contents {page_id + 1} 0 R/Resources<</Font<</F"
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
        f"{page_id + 1} 0 obj<<>>stream\nBT/F 9 Tf 9 50 Td({text})Tj ET\nendstream endobj\n"
        for page_id, text in zip(page_ids, page_texts, strict=True)
    )
    page_references = " ".join(f"{page_id} 0 R" for page_id in page_ids)
    header = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    page_tree = f"2 0 obj<</Type/Pages/Kids[{page_references}]/Count {len(page_texts)}>>endobj\n"
    path.write_text(f"{header}{page_tree}{page_objects}trailer<</Root 1 0 R>>")


def test_pdf_pages_are_joined_as_paragraphs(tmp_path):
    write_pdf(tmp_path / "manual.pdf", "One.", "Two.")
    assert read_document(tmp_path, "manual.pdf").rows == [{"text": "One.\n\nTwo."}]


def test_pdf_without_text_is_rejected(tmp_path):
    write_pdf(tmp_path / "scan.pdf", "")
    with pytest.raises(InputError, match="no text"):
        read_document(tmp_path, "scan.pdf")


def test_corrupt_pdf_is_rejected(tmp_path):
    (tmp_path / "corrupt.pdf").write_text("no")
    with pytest.raises(InputError, match=r"Cannot read .*corrupt\.pdf"):
        read_document(tmp_path, "corrupt.pdf")


def test_hyphen_at_the_end_of_a_pdf_line_is_kept(tmp_path):
    write_pdf(tmp_path / "a.pdf", f"Ask the vice-{LINE_BREAK}chair in Port-{LINE_BREAK}Vendres.")
    assert convert_table_to_document(read_document(tmp_path, "a.pdf")) == "Ask the vice-chair in Port-Vendres."
