"""Who a member is: its key, its signatures and its invite."""
