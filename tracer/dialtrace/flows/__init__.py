"""The flow table that every source yields and every output reads."""
