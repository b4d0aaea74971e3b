"""Which column titles announce a person's name, birth date, address or phone number."""

import re
import unicodedata

# Words around a title that do not change what it holds, as in `patient_s_home_address_line_2`.
_FILLER = re.compile(
    r"(patient|pt|pat|participant|subject|client|woman|mother|father|husband|spouse|partner)s?|s|of|the|her|next|kin"
    r"|home|work|contact|current|line|no|nr|num|number|numero|de|du|del|la|paciente|patiente|patientin|\d+"
    r"|dd|mm|yy|yyyy"
)
_WHOLE_TITLE = re.compile(
    r"(patients?|pt|full|first|last|middle|given|family|maiden|other|[fl])?names?|initials"
    r"|noms?|nomfamille|nombres?|nombrecompleto|nome|nomecompleto|naam"
    r"|(date|day)?birth(date|day)?|dob|born"
    r"|street|addr|(zip|post|postal|pin)code|zip|plz|codepostal|codigopostal|strasse"
    r"|(cell|mobile|tele)?phone(no|number)?|tel|cell(no|number)|mobile|whatsapp|fax|handy|celular|portable"
)
_ANYWHERE = re.compile(
    r"(sur|fore|first|last|maiden|patient|vor|nach|familien|sobre|cog)n[ao]me|prenom|apellido"
    r"|date(of)?birth|birth(date|day)|geburtsdatum|gebdatum|datenaissance|fechanacimiento|data(di)?nasci"
    r"|(?<!ip)(?<!mac)add?ress(?!ed)|anschrift|direccion|domicilio|endereco|indirizzo"
    r"|telephone|telefon|email"
)
_NUMBER = re.compile(r"(phone|cell|mobile|contact)_?(no|nr|num|number)($|_)|^contact$")


def is_personal(column: str) -> bool:
    """Whether a column, named as `column_name` spells it, identifies a woman. `site_name` and `births` do not."""
    plain = unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()
    title = "".join(word for word in re.findall(r"[a-z]+|\d+", plain) if not _FILLER.fullmatch(word))
    return bool(_WHOLE_TITLE.fullmatch(title) or _ANYWHERE.search(title) or _NUMBER.search(plain))
