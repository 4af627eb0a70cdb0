-- A page is written again when it has grown, or when the fate of its commit is unknown. The earlier statement may still
-- be on its way, on another connection, and must not undo the later one.
ALTER TABLE journal_page ADD COLUMN revision integer NOT NULL DEFAULT 0;
