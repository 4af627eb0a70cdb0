-- The first warning of the run that saved it, until the same program runs without any.
ALTER TABLE capability_records ADD warning text;
