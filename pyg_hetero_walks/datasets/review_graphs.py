"""Review graphs from librahu's collection of heterogeneous information networks."""

from torch_geometric.data import HeteroData
from torch_geometric.utils import index_to_mask

from .published import PublishedGraph, graph_of, labels_of


class _ReviewGraph(PublishedGraph):
    repository = "librahu/HIN-Datasets-for-Recommendation-and-Network-Embedding"
    commit = "cc05c484b628b08237f0a876fcebf99d736ccbea"


class YelpHIN(_ReviewGraph):
    """The Yelp graph of Hu, Fang and Shi (HeGAN): 2,614 businesses and 1,286 users.

    `data["business"].y` is one of 3 categories, which are not nodes of the graph.
    """

    folder = "Yelp_2"

    def read(self) -> HeteroData:
        relations = {
            "user": "reviewed_by",
            "service": "offers",
            "reservation": "takes",
            "stars": "rated",
        }
        data = graph_of(
            {
                ("business", name, target): self.table(f"business_{target}.txt")[:2]
                for target, name in relations.items()
            }
        )
        ids, classes = self.table("business_category.txt")
        data["business"].y = labels_of(ids, classes, data["business"].num_nodes)
        return data


class AmazonHIN(_ReviewGraph):
    """6,170 users who rate 2,753 items, with the items' views and brands.

    `data["item"].y` says whether an item is in category 2; categories are not nodes of the
    graph. The `rated_by` edges carry `rating` and `time`.
    """

    folder = "Amazon"

    def read(self) -> HeteroData:
        ratings = self.table("user_item.dat")
        data = graph_of(
            {
                ("item", "rated_by", "user"): ratings[:2].flip(0),
                ("item", "viewed_with", "view"): self.table("item_view.dat", ","),
                ("item", "made_by", "brand"): self.table("item_brand.dat", ","),
            }
        )
        data["rated_by"].rating = ratings[2].float()
        data["rated_by"].time = ratings[3].clone()
        item, category = self.table("item_category.dat", ",")
        data["item"].y = index_to_mask(item[category == 2], data["item"].num_nodes).long()
        return data
