"""The header words that suggest each column role. All are lower case and without accents.

Each role has tiers in descending order of certainty. Within a tier, the first line is English,
and the rest are German, French, Spanish, Portuguese, Italian, Dutch, the Nordic languages, Polish,
Czech, Hungarian, Turkish, Greek, Russian, Ukrainian, Chinese and Japanese.
"""

ROLE_WORDS = {
    "tags": (
        """tag tags tagged hashtag hashtags
        etiquette etiquettes etiqueta etiquetas etichette etichetta taggar tagi stitky
        cimkek etiketler ετικετες теги тэги тег метки мітки 标签 標籤 タグ""",
        """keyword keywords keyphrases genre genres topics subjects labels bookshelves
        schlagwort schlagworte schlagworter schlagwoerter stichwort stichworte stichworter
        stichwoerter schlusselworter schluesselwoerter themen sujets descripteurs libelles temas
        materias descriptores generos assuntos argomenti generi trefwoord trefwoorden onderwerpen
        sleutelwoorden nyckelord amnesord etiketter nøgleord nøkkelord emneord asiasanat avainsanat
        tunnisteet etykiety kulcsszavak 关键词 關鍵詞 关键字 キーワード""",
        """categories topic
        kategorien categorias categorie categorieen kategorier категории""",
    ),
    "title": (
        """title headline
        titel titre titulo titolo tittel otsikko tytuł cim baslık τιτλος заголовок название назва
        标题 標題 タイトル""",
        """name subject heading question
        uberschrift ueberschrift bezeichnung betreff frage nom intitule designation nombre asunto
        pregunta nome naam namn navn rubrik nimi nazwa nazev наименование 名称""",
    ),
    "text": (
        """text body description abstract content contents summary overview plot synopsis
        beschreibung inhalt zusammenfassung texte resume contenu texto descripcion resumen
        contenido descricao resumo conteudo testo descrizione riassunto contenuto tekst
        beschrijving omschrijving samenvatting inhoud beskrivning beskrivelse sammendrag
        sammanfattning teksti kuvaus tiivistelma opis tresc streszczenie popis leiras acıklama
        περιγραφη текст описание аннотация опис 描述 内容 摘要 正文 説明 本文""",
        "excerpt",
    ),
    "label": (
        """label category
        kategorie categorie categoria kategori kategoria категория 分类 カテゴリ""",
        "categories kategorien categorias",
        "class section department cuisine warengruppe rubrique",
    ),
    "id": (
        "id uuid guid identifiant identificador",
        "handle key slug identifier item",
        "sku asin isbn doi artikelnummer artikelnr артикул",
    ),
    "features": ("features embedding embeddings vector",),
}

_PERSON = """user users author authors owner tagger creator editor customer reviewer annotator
    autor autore auteur benutzer kunde utilisateur client usuario cliente utente"""
_PROPERTY = """count counts num number length score date time url link file type language status
    anzahl datum sprache datei langue fichier fecha idioma archivo lingua aantal"""
_COMPONENT = "option attribute vendor brand image attribut atributo marke marque marca bild imagen"
# A header with one of these words describes a person or a property of the role, not the role.
EXCLUDED_WORDS = {
    "tags": f"{_PROPERTY} id ids",
    "title": f"{_PROPERTY} {_PERSON} {_COMPONENT} id tag category first last",
    "text": f"{_PROPERTY} id alt license tag tags category",
    "label": f"{_PROPERTY} tax shipping",
    "id": f"{_PERSON} {_PROPERTY} parent tag category label answer title name description words",
    "features": _PROPERTY,
}

SINGULAR_TAG_WORDS = """tag keyword genre topic label category
    schlagwort stichwort etiquette etiqueta etichetta trefwoord тег"""

# Phrases that stand for a word above, as regular expressions over space-separated words.
PHRASES = {
    "keywords": (
        "key words|mots (cles|clefs)|motscles|palabras claves?|palavras chaves?|parole chiave"
        "|słowa kluczowe|klicova slova|anahtar kelimeler|λεξεις κλειδια|ключевые слова"
        "|ключові слова"
    ),
    "keyword": "key word|mot (cle|clef)|palabra clave|palavra chave|parola chiave",
    "subjects": "(dc|dcterms) subject|subject (headings|terms|uris)",
    "handle": "url handle",
    "user id": "userid",
    "item id": "itemid",
    "movie id": "movieid",
}
# German and Dutch write "product description" as one word, which is split before these endings.
COMPOUND_ENDINGS = (
    "(?<=produkt|artikel|product)(name|naam|titel|text)"
    "|beschreibung|bezeichnung|kategorie|beschrijving|omschrijving|schlagworter"
)
