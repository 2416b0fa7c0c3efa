def reason(kind, detail, text):
    return None
