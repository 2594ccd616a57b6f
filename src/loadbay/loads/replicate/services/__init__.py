"""Tables that come from a service: OData, or a Singer tap."""
